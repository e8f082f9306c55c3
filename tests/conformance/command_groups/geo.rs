use crate::differential::CommandGroupSpec;

const LOCATIONS: CommandGroupSpec = CommandGroupSpec {
    words: &[
        ("fraction", "'.'~0..999999"),
        ("town", "'13.36'~0..9999 '38.11'~0..9999"),
        ("region", "12..15~fraction 37..39~fraction"),
        ("anywhere", "-179..179~fraction -84..84~fraction"),
        // Where the map wraps around, and where its cells are narrowest.
        ("edge", "(179 | -179 | 0 | '-0')~fraction (0 | 66 | -80 | 84 | -84)~fraction"),
        ("corner", "(180 | -180 | 0 | 181) (85.05112878 | -85.05112878 | 0 | 86)"),
        ("point", "4: town | 4: region | 3: anywhere | 3: edge | corner"),
        ("place", "'p'~0..60"),
        ("unit", "3: M | 5: KM | FT | MI"),
        ("length", "0..9~fraction | 2: 0..300 | 2: 0..3000 | 0..30000 | float"),
        ("from", "FROMMEMBER place | 2: FROMLONLAT point"),
        ("by", "BYRADIUS length unit | BYBOX length length unit"),
        ("order", "[ASC | DESC] [COUNT (4: 1..20 | count) [ANY]]"),
        ("details", "[WITHCOORD] [WITHDIST] [WITHHASH]"),
    ],
    settings: &[("zset-max-listpack-entries", "0..12")],
    fill: &[
        "GEOADD own {(town | region | anywhere | edge) place}*5..60",
        "GEOADD 'k1' ({town numbered}*700 | {region numbered}*700 | {edge numbered}*700)",
    ],
    ..CommandGroupSpec::DEFAULT
};

#[test]
fn positions_and_distances() {
    CommandGroupSpec {
        commands: &[
            "GEOADD key [{NX | XX | CH}*1..2] {point place}",
            "(GEOPOS | GEOHASH) key [{place}]",
            "GEODIST key place place [unit]",
            "ZADD key float place | OBJECT ENCODING key",
        ],
        ..LOCATIONS
    }
    .check();
}

#[test]
fn searches() {
    CommandGroupSpec {
        commands: &[
            "GEOSEARCH key (from by | by from) order details",
            "GEOSEARCHSTORE 'found' key from by order [STOREDIST] ; OBJECT ENCODING 'found'",
            "(GEORADIUS | GEORADIUS_RO) key point length unit details order",
            "(GEORADIUSBYMEMBER | GEORADIUSBYMEMBER_RO) key place length unit details order",
            "GEORADIUS key point length unit order (STORE | STOREDIST) 'found'",
            "GEORADIUSBYMEMBER key place length unit (STORE | STOREDIST) 'found' order",
        ],
        ..LOCATIONS
    }
    .check();
}
