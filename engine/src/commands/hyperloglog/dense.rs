//! The dense encoding: six bits a register, filling each byte from its lowest bit. Three bytes are
//! a group of four registers.

use super::registers::{Observation, REGISTER_COUNT, Registers};
use super::vector;

pub const GROUP_LEN: usize = 3;
pub const GROUP_REGISTERS: usize = 4;
pub const LEN: usize = REGISTER_COUNT / GROUP_REGISTERS * GROUP_LEN;

type Group = [u8; GROUP_LEN];
type Ranks = [u8; GROUP_REGISTERS];

fn unpack([a, b, c]: Group) -> Ranks {
    [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2]
}

fn pack([a, b, c, d]: Ranks) -> Group {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

pub fn get(body: &[u8], index: usize) -> u8 {
    unpack(body.as_chunks().0[index / GROUP_REGISTERS])[index % GROUP_REGISTERS]
}

pub fn set(body: &mut [u8], Observation { index, rank }: Observation) {
    let group = &mut body.as_chunks_mut().0[index / GROUP_REGISTERS];
    let mut ranks = unpack(*group);
    ranks[index % GROUP_REGISTERS] = rank;
    *group = pack(ranks);
}

/// Raises each of `registers` to its rank in `body`.
pub fn merge_into(body: &[u8], registers: &mut Registers) {
    let done = vector::merge_into(body, registers);
    let groups = body.as_chunks().0.iter().zip(registers.as_chunks_mut().0).skip(done);
    for (&group, ranks) in groups {
        let ([a, b, c, d], [w, x, y, z]) = (unpack(group), *ranks);
        *ranks = [a.max(w), b.max(x), c.max(y), d.max(z)];
    }
}

pub fn encode(registers: &Registers, body: &mut [u8]) {
    let done = vector::encode(registers, body);
    for (group, &ranks) in body.as_chunks_mut().0.iter_mut().zip(registers.as_chunks().0).skip(done)
    {
        *group = pack(ranks);
    }
}

#[cfg(test)]
mod tests {
    use super::super::registers::Histogram;
    use super::*;

    #[test]
    fn whole_bodies_agree_with_single_registers() {
        let mut rng = fastrand::Rng::with_seed(1);
        let [stored, earlier]: [Registers; 2] = [(); 2].map(|()| [(); _].map(|()| rng.u8(..64)));
        let mut body = [u8::MAX; LEN];
        encode(&stored, &mut body);
        let mut merged = earlier;
        merge_into(&body, &mut merged);
        for index in 0..REGISTER_COUNT {
            assert_eq!(get(&body, index), stored[index]);
            assert_eq!(merged[index], stored[index].max(earlier[index]));
        }
        let mut counted = Histogram::EMPTY;
        stored.iter().for_each(|&rank| counted.add(rank, 1));
        assert!(Histogram::of(&stored) == counted);
    }
}
