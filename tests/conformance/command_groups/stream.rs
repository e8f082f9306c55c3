use crate::common::Value;
use crate::differential::{Command, CommandGroupSpec, get_command_name};

const ADDS: &str =
    "XADD own new fields ; XADD own new fields ; XADD own new fields ; XADD own new fields";

const STREAMS: CommandGroupSpec = CommandGroupSpec {
    words: &[
        ("own", "'k'~1..2"),
        ("id", "6: 0..4~'-'~0..6 | 4: 1~'-'~0..30 | 0..5"),
        ("new", "8: '1-*' | 2..4~'-*' | id"),
        ("bound", "4: id | 2: '('~id | 3: '-' | 3: '+'"),
        ("fields", "4: 'name' member | 2: 'name' member 'age' 0..99 | {member member}"),
        ("group", "4: 'g1' | 2: 'g2' | 'g3'"),
        ("consumer", "'ann' | 'bob' | 7"),
        ("references", "KEEPREF | DELREF | ACKED"),
        // Nothing in a round is idle for this long unless XCLAIM says so.
        ("idle", "3: 0 | 10000000"),
    ],
    fill: &[ADDS],
    normalise: hide_clocks_and_layout,
    ..CommandGroupSpec::DEFAULT
};

/// Times and the shape of the node index differ between servers.
fn hide_clocks_and_layout(command: &Command, reply: &mut Value) {
    let hide = |value: &mut Value| {
        if value.type_byte() == b':' && value.to_integer() >= Some(0) {
            *value = Value::default();
        }
    };
    let hidden = ["idle", "inactive", "radix-tree-nodes"];
    match (&*get_command_name(command), &mut reply.items[..]) {
        ("XPENDING" | "XREADGROUP", [_, _, idle, _]) => hide(idle),
        ("XINFO", items) => (1..items.len()).for_each(|index| {
            let is_time = items[index]
                .to_integer()
                .is_some_and(|number| (1 << 40..1 << 42).contains(&number));
            if is_time || hidden.contains(&&*items[index - 1].to_text()) {
                hide(&mut items[index]);
            }
        }),
        _ => {}
    }
    for item in reply.items.iter_mut() {
        hide_clocks_and_layout(command, item);
    }
}

/// Redis keeps a node that an exact MINID has emptied, and then cannot load its own snapshot. kuai
/// drops the node, so that trim is left out here, where the ends of nodes show.
#[test]
fn adding_reading_and_trimming() {
    CommandGroupSpec {
        settings: &[("stream-node-max-entries", "3: 1..6 | 0"), ("stream-node-max-bytes", "40..200 | 0 | 4096")],
        commands: &[
            "XADD key [NOMKSTREAM] new fields",
            "XADD key [references] MAXLEN ['=' | '~'] 0..30 new fields",
            "XADD key (MAXLEN '~' 0..30 | MINID '~' id) [LIMIT count] new fields",
            "XTRIM key (MAXLEN ['=' | '~'] 0..30 [references] | MINID '~' id) [LIMIT count]",
            "(XRANGE | XREVRANGE) key bound bound [COUNT count]",
            "XREAD [COUNT count] [BLOCK 0..5] STREAMS (key (id | '$' | '+') | key key (id | '+') (id | '$'))",
            "XLEN key | XDEL key {id} | XDELEX key [references] IDS #{id}",
            "XSETID key id [ENTRIESADDED 0..90] [MAXDELETEDID id]",
            "XINFO STREAM key [FULL [COUNT count]]",
        ],
        ..STREAMS
    }
    .check();
}

#[test]
fn consumer_groups() {
    CommandGroupSpec {
        fill: &[
            ADDS,
            "XGROUP CREATE own group 0 MKSTREAM ; XADD own new fields ; XADD own new fields",
        ],
        commands: &[
            "XADD key [MAXLEN 0..20] [references] new fields",
            "XTRIM key (MAXLEN 0..20 | MINID id) [references]",
            // A count that is too high for its id later gives a negative lag in Redis.
            "XGROUP CREATE key group (id [MKSTREAM] [ENTRIESREAD -1..0] | '$' [MKSTREAM] [ENTRIESREAD -1..20])",
            "XGROUP (3: SETID key group (id [ENTRIESREAD -1..0] | '$' [ENTRIESREAD -1..20]) | DESTROY key group)",
            "XGROUP (CREATECONSUMER | DELCONSUMER) key group consumer",
            "XREADGROUP GROUP group consumer [COUNT count] STREAMS own '>'",
            "XREADGROUP GROUP group consumer [COUNT count] [BLOCK 0] [CLAIM idle] [NOACK]
                STREAMS (3: key ('>' | id) | 'k1' 'k2' ('>' | id) ('>' | id))",
            "XACK key group {id} | XDEL key {id}",
            "(XACKDEL key group | XDELEX key) [references] IDS #{id}",
            "XNACK key group (SILENT | FAIL | FATAL) IDS #{id} [RETRYCOUNT count] [FORCE]",
            "XCLAIM key group consumer idle {id} [IDLE 20000000 | TIME 1..3] [RETRYCOUNT count] [FORCE] [JUSTID]
                [LASTID id]",
            "XAUTOCLAIM key group consumer idle bound [COUNT count] [JUSTID]",
            "XPENDING key group [[IDLE idle] bound bound count [consumer]]",
            "XINFO (GROUPS key | CONSUMERS key group)",
            "XINFO GROUPS own ; XPENDING own group '-' '+' 100",
        ],
        ..STREAMS
    }
    .check();
}

/// A last id in the far future makes `*` independent of the clock, and keeps tokens from expiring.
#[test]
fn idempotent_adds() {
    CommandGroupSpec {
        fill: &["XADD 'k1' '9000000000000-*' fields ; XADD 'k2' '9000000000000-*' fields"],
        commands: &[
            "XADD 'k1' '9000000000000-*' 'a' 1 ; XADD 'k1' IDMP consumer letter '*' fields",
            "XADD 'k2' '9000000000000-*' 'a' 1 ; XADD 'k2' IDMPAUTO consumer '*' {letter 1}*1..2",
            "XADD key (IDMP (consumer | '') (letter | '') | IDMPAUTO (consumer | '')) id fields",
            "XCFGSET key [IDMP-DURATION 0..900] [IDMP-MAXSIZE 0..4]",
            "XIDMPRECORD key consumer letter '9000000000000-'~0..20",
            "XINFO STREAM key [FULL]",
        ],
        ..STREAMS
    }
    .check();
}
