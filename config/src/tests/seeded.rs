//! Random values and random files.

use fastrand::Rng;

use super::*;
use crate::directive;

const PIECES: &str = "yes|no|0|1|-1|7|65536|2147483648|18446744073709551615|3mb|50%|99.5|9 1 8 0|\
    KEA|always|allkeys-lfu|now force|pubsub 1 2 3|*|-::1|| |\t|#|# a|\"|'|\\|\\x|\n|\r|\0|é|a.b|/";

fn random_value(rng: &mut Rng) -> Vec<u8> {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut value = Vec::new();
    for _ in 0..[1, 1, 1, 2, 5][rng.usize(..5)] {
        match rng.u8(..10) {
            0 => value.push(rng.u8(..)),
            _ => value.extend(rng.choice(&pieces).unwrap().as_bytes()),
        }
    }
    value
}

fn random_name(rng: &mut Rng) -> &'static [u8] {
    let row = rng.choice(directive::all()).unwrap();
    rng.choice(&row.names).unwrap().as_bytes()
}

#[test]
fn whatever_is_set_survives_a_rewrite_and_a_restart() {
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let site = Site::new("# comment\nsave 5 5\nmaxmemory 1 # one\ninclude $SITE/more.conf\n");
        site.write("more.conf", "timeout 4\nsave 6 6\nrequirepass a\n");
        let mut config = site.load();
        for _ in 0..2 {
            for _ in 0..1000 {
                let (name, value) = (random_name(&mut rng), random_value(&mut rng));
                config = config.with_changes(&[(name, &value)], true).unwrap_or(config);
            }
            config.user = vec![(0..3).map(|_| random_value(&mut rng)).collect()];
            assert!(config.rewrite(&[("user", config.user.clone())]).is_ok(), "seed {seed}");
            assert!(site.load_with(&[]).is_ok_and(|loaded| loaded == config), "seed {seed}");
        }
    }
}

#[test]
fn garbage_is_loaded_or_refused_in_one_line() {
    let site = Site::new("");
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let mut text = if rng.u8(..8) == 0 { Vec::new() } else { random_name(&mut rng).to_vec() };
        for _ in 0..rng.u8(..4) {
            text.extend(rng.choice([" ", " ", " ", "", "\n"]).unwrap().as_bytes());
            text.extend(random_value(&mut rng));
        }
        site.write("redis.conf", &text);
        let outcome = std::panic::catch_unwind(|| site.load_with(&[]).err().unwrap_or_default());
        assert!(outcome.is_ok_and(|error| !error.contains(char::is_control)), "seed {seed}");
    }
}
