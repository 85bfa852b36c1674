//! Password files.

use super::*;

const FILES: &str =
    "dir $SITE\nrequirepass-file own\nrequirepass-alternate-file other\nmasterauth-file own\n";

#[test]
fn a_file_gives_the_same_password_however_it_was_saved() {
    let site = Site::new(FILES);
    for text in ["a #b", "a #b\n", "a #b\r\n", "\u{feff}a #b\r\n\r\n", "\na #b\n \n"] {
        site.write("own", text);
        let config = site.load();
        assert_eq!(config.default_passwords(), [b"a #b"], "{text:?}");
        assert_eq!(value(&config, "masterauth"), "a #b");
    }
    site.write("other", "c\n");
    assert_eq!(site.load().default_passwords(), [&b"a #b"[..], b"c"]);
}

#[test]
fn a_doubtful_file_is_refused_and_not_quoted() {
    let site = Site::new(FILES);
    assert_eq!(site.error(), "can't read $SITE/own: No such file or directory");
    for (text, reason) in [
        ("\n", "it holds no password"),
        ("a\nb\n", "it has more than one line"),
        ("a \n", "its password starts or ends with a space"),
    ] {
        site.write("own", text);
        assert_eq!(site.error(), format!("can't read $SITE/own: {reason}"));
    }
    let error = site.load_with(&["--requirepass", "a"]).err().unwrap();
    assert_eq!(error, "give requirepass or requirepass-file, not both");
    let error = start(&["--requirepass-alternate-file", "a"]).err().unwrap();
    assert_eq!(error, "requirepass-alternate-file needs requirepass-file");
}

#[test]
fn only_the_file_sets_its_password() {
    let site = Site::new(FILES);
    site.write("own", "s3cret");
    let config = site.load();
    let error = set(&config, &[("primaryauth", "new")]).err().unwrap();
    assert!(error.ends_with("it is read from a file; change that instead"), "{error}");
    // Tools replay what CONFIG GET has told them.
    set(&config, &[("requirepass", "s3cret")]).unwrap().rewrite(&[]).unwrap();
    assert_eq!(site.text(), FILES);
}
