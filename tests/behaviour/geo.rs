use fastrand::Rng;

use crate::session::Session;
use crate::zset::check_both_encodings;

#[test]
fn members_have_positions_hashes_and_distances() {
    check_both_encodings(
        r#"
        > GEOADD cities 116.4074 39.9042 Beijing 117.2009 39.0842 Tianjin 121.4737 31.2304 Shanghai
        3
        > ZSCORE cities Beijing
        "4069885372147137"
        > GEOPOS cities Beijing Atlantis
        [["116.40740185976028", "39.90420012463195"], nil[]]
        > GEOHASH cities Shanghai Atlantis
        ["wtw3sjq6q20", nil]
        > GEODIST cities Beijing Shanghai km
        "1067.6112"
        > GEODIST cities Beijing Beijing
        "0.0000"
        > GEODIST cities Beijing Atlantis
        nil
        > GEOADD cities XX CH 117.2 39.1 Tianjin 0 0 Atlantis
        1
        > GEOADD cities 0 0 Null 10 89 Pole
        (error) ERR invalid longitude,latitude pair 10.000000,89.000000
        > ZCARD cities
        3
        "#,
    );
}

#[test]
fn search_covers_a_circle_or_a_box() {
    check_both_encodings(
        r#"
        > GEOADD cities 116.4074 39.9042 Beijing 117.2009 39.0842 Tianjin 121.4737 31.2304 Shanghai
        3
        > GEOSEARCH cities FROMMEMBER Beijing BYRADIUS 200 km DESC WITHDIST
        [["Tianjin", "113.8281"], ["Beijing", "0.0000"]]
        > GEOSEARCH cities FROMLONLAT 120 32 BYBOX 400 400 mi WITHCOORD WITHHASH
        [["Shanghai", 4054803464923741, ["121.47369772195816", "31.23039952570101"]]]
        > GEORADIUS cities 120 32 2000 km COUNT 2
        ["Shanghai", "Tianjin"]
        > GEORADIUSBYMEMBER_RO cities Tianjin 0 m
        ["Tianjin"]
        > GEOSEARCH cities FROMMEMBER Atlantis BYRADIUS 1 m
        (error) ERR could not decode requested zset member
        > GEOSEARCH cities FROMMEMBER Beijing BYRADIUS 1 m ANY
        (error) ERR the ANY argument requires COUNT argument
        > GEOSEARCH nowhere FROMMEMBER Beijing BYRADIUS 1 m
        []
        "#,
    );
}

#[test]
fn search_can_store_positions_or_distances() {
    check_both_encodings(
        r#"
        > GEOADD cities 116.4074 39.9042 Beijing 117.2009 39.0842 Tianjin 121.4737 31.2304 Shanghai
        3
        > GEOSEARCHSTORE near cities FROMMEMBER Beijing BYRADIUS 200 km STOREDIST
        2
        > ZRANGEBYSCORE near 100 200
        ["Tianjin"]
        > GEORADIUSBYMEMBER cities Shanghai 1 km STORE near
        1
        > GEOHASH near Shanghai Beijing
        ["wtw3sjq6q20", nil]
        > GEORADIUS cities 0 0 1 km STORE near
        0
        > EXISTS near
        0
        > GEORADIUS cities 0 0 1 km STORE near WITHDIST
        (error) ERR STORE option in GEORADIUS is not compatible with WITHDIST, WITHHASH and WITHCOORD options
        > COMMAND GETKEYS GEORADIUS cities 0 0 1 km STORE near
        ["cities", "near"]
        "#,
    );
}

#[test]
fn search_crosses_the_date_line() {
    check_both_encodings(
        r#"
        > GEOADD sea 179.9 0 west -179.9 0 east 170 0 far
        3
        > GEOSEARCH sea FROMLONLAT 179.95 0 BYRADIUS 50 km ASC
        ["west", "east"]
        "#,
    );
}

#[test]
fn geoadd_is_propagated_as_zadd_if_it_changes_anything() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    session.run("GEOADD places NX 0 0 origin");
    assert!(session.take_propagated().ends_with("zadd places NX 3377699720527872 origin"));
    session.run("GEOADD places NX 1 1 origin");
    assert_eq!(session.take_propagated(), "");
}

#[test]
fn skipping_parts_of_dense_cells_loses_no_member() {
    let mut session = Session::new(&[]);
    let mut rng = Rng::with_seed(1);
    let locations: String =
        (0..3_000).map(|n| format!(" {} {} p{n}", 10.0 + rng.f64(), 60.0 + rng.f64())).collect();
    session.run(&format!("GEOADD map{locations}"));
    for centre in 0..5 {
        let from = format!("map FROMMEMBER p{centre} BYRADIUS");
        assert_eq!(session.run(&format!("GEOSEARCHSTORE all {from} 5000 km STOREDIST")), "3000");
        for radius in [2, 9, 40] {
            let found = session.run(&format!("GEOSEARCH {from} {radius} km ASC"));
            assert_eq!(found, session.run(&format!("ZRANGEBYSCORE all 0 {radius}")));
        }
    }
}
