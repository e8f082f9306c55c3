//! ACL rules mean the same to kuai as to Redis.

use fastrand::Rng;

use crate::common::{REDIS, Server};

const RULES: &str = "on off nopass resetpass reset >a >b <a #zz skip-sanitize-payload clearselectors \
    allkeys resetkeys ~* ~a* ~b ~[ac]? %R~a* %W~a* %w~b %RW~c* %R~** % %X~a \
    allchannels resetchannels &* &a* &b \
    allcommands nocommands +@all -@all +@read -@read +@write -@dangerous +@slow -@fast +@pubsub +@x \
    +get -GET +set +sort +config -config +config|get -config|set +config|x +select|0 -select +select \
    -select|0 +config|get|x +nonsense (+get ~b) (+@all) (+publish &b) (%W~a* +@write) () (on)";

const COMMANDS: &[&str] = &[
    "GET a",
    "GET b",
    "SET a 1",
    "SET a 1 GET",
    "SET b 1 EX get",
    "MGET a b c",
    "DEL a b",
    "EXISTS a",
    "STRLEN c",
    "LPUSH a 1",
    "LPOP a",
    "LMOVE a b LEFT LEFT",
    "RENAME a b",
    "COPY a b",
    "SORT a STORE b",
    "BITFIELD a GET u8 0",
    "BITFIELD a SET u8 0 1",
    "ZUNIONSTORE b 2 a c",
    "EVAL x 1 a",
    "EVAL_RO x 1 a",
    "XREAD STREAMS a b 0 0",
    "PFCOUNT a",
    "OBJECT ENCODING b",
    "CONFIG GET x",
    "CONFIG SET x y",
    "CONFIG HELP",
    "SELECT 0",
    "SELECT 1",
    "AUTH x",
    "COMMAND",
    "PUBLISH a x",
    "SPUBLISH b x",
    "SUBSCRIBE a b",
    "PSUBSCRIBE a*",
    "PSUBSCRIBE ab*",
    "UNSUBSCRIBE c",
];

#[test]
fn random_rules_are_described_and_enforced_alike() {
    let servers = [Server::start_peer(REDIS, &[]), Server::start_kuai(&[])];
    let mut clients = servers.each_ref().map(Server::connect);
    let rules = RULES.split_whitespace().collect::<Vec<_>>();
    let mut rng = Rng::with_seed(1);
    for round in 0..600 {
        for client in clients.iter_mut() {
            _ = client.run(&format!("HELLO {}", 2 + round % 2));
        }
        let chosen: Vec<_> =
            (0..rng.usize(1..4)).map(|_| rules[rng.usize(..rules.len())]).collect();
        let change = format!("ACL SETUSER ann {}", chosen.join(" "));
        let dry_runs = COMMANDS.iter().map(|command| format!("ACL DRYRUN ann {command}"));
        for line in [change.clone(), "ACL GETUSER ann".into(), "ACL LIST".into()]
            .into_iter()
            .chain(dry_runs)
        {
            let [expected, actual] =
                clients.each_mut().map(|client| format!("{:?}", client.run(&line)));
            assert_eq!(
                actual,
                expected,
                "{line}, after {change}: {:?}",
                clients[0].run("ACL LIST")
            );
        }
    }
}
