//! CLIENT CAPA redirect, on Pinion and on Valkey, whose feature it is.

use pinion_tests::Setup;

#[test]
fn a_replica_sends_a_client_that_can_follow_to_its_master() {
    for setup in [Setup::valkey(), Setup::pinion(2)] {
        let master = Setup::valkey().without_sync_delay().start();
        master.connect().run("SET a 1");
        let server = setup.start();
        let mut client = server.connect();
        client.pipeline(["CLIENT CAPA redirect", "MULTI", "SET a 2"]);
        server.follow(&master);
        server.catch_up_with(&master);
        let redirect = &*format!("-REDIRECT 127.0.0.1:{}", master.port());
        for (request, reply) in [
            ("EXEC", redirect),
            ("EXEC", "-ERR EXEC without MULTI"),
            ("STRLEN a", redirect),
            ("SET a 2", redirect),
            ("DBSIZE", redirect),
            ("PING", "+PONG"),
            (r#"EVAL "return 1" 0"#, "1"),
            (r##"EVAL "#!lua\nreturn 1" 0"##, redirect),
            (r#"EVAL_RO "return 1" 0"#, redirect),
            ("MULTI", "+OK"),
            ("STRLEN a", redirect),
            ("EXEC", "-EXECABORT Transaction discarded because of previous errors."),
            ("READONLY", "+OK"),
            ("STRLEN a", "1"),
            ("SET a 2", redirect),
            ("READWRITE", "+OK"),
            ("RESET", "+RESET"),
            ("STRLEN a", redirect),
        ] {
            client.check(request, reply);
        }
        server.connect().check("STRLEN a", "1");
        client.check("REPLICAOF NO ONE", "+OK");
        client.check("SET a 2", "+OK");
    }
}
