//! Generated records. Identifiers, tokens, addresses and times are random at their full width, and
//! names, titles and URLs come from the package index, so that neither compresses unrealistically.

use std::io::Result;

use fastrand::Rng;

use crate::real_data::{Package, get_packages};
use crate::record::{Record, StreamEntry};
use crate::serialization::{Field, encode_message_pack, encode_pickle};

/// The Unix times of one month.
const TIME_RANGE: std::ops::Range<u64> = 1_790_000_000..1_792_592_000;
const LOCALES: [&str; 7] = ["en-US", "en-GB", "de-DE", "fr-FR", "zh-CN", "pt-BR", "ja-JP"];
const PLATFORMS: [&str; 4] = [
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "X11; Linux x86_64",
    "Linux; Android 14; K",
];

fn choose_item<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn generate_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

fn generate_token(rng: &mut Rng) -> String {
    format!("{:032x}", rng.u128(..))
}

fn generate_address(rng: &mut Rng) -> String {
    std::net::Ipv4Addr::from_bits(rng.u32(..)).to_string()
}

fn generate_user_agent(rng: &mut Rng) -> String {
    format!(
        "Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.{}.{} Safari/537.36",
        choose_item(rng, &PLATFORMS),
        rng.u32(110..140),
        rng.u32(5000..7000),
        rng.u32(..200)
    )
}

pub fn build_random_bytes(rng: &mut Rng) -> Result<Vec<Record>> {
    Ok((0..300_000).map(|_| Record::String(generate_bytes(rng, 400))).collect())
}

pub fn build_sessions(rng: &mut Rng) -> Result<Vec<Record>> {
    let generate_session = |_| {
        let session = serde_json::json!({
            "user_id": rng.u32(..10_000_000),
            "token": generate_token(rng),
            "created_at": rng.u64(TIME_RANGE),
            "ip": generate_address(rng),
            "user_agent": generate_user_agent(rng),
            "locale": choose_item(rng, &LOCALES),
            "cookie": {
                "originalMaxAge": 86_400_000,
                "httpOnly": true,
                "secure": true,
                "path": "/",
                "sameSite": "lax",
            },
        });
        Record::String(session.to_string().into())
    };
    Ok((0..300_000).map(generate_session).collect())
}

/// One database row per package, as an ORM's model instance.
pub fn build_pickles(rng: &mut Rng) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for (id, package) in (1..).zip(get_packages()?) {
        let created_at = rng.u64(TIME_RANGE) as f64 + rng.f64();
        let attributes = [
            ("id", Field::Integer(id)),
            ("uuid", Field::Bytes(&generate_bytes(rng, 16))),
            ("slug", Field::Text(package.get_field("Package"))),
            ("title", Field::Text(package.get_field("Description"))),
            ("owner", Field::Text(package.get_field("Maintainer"))),
            ("url", Field::Text(package.get_field("Homepage"))),
            ("category_id", Field::Integer(rng.i32(1..200))),
            ("price_cents", Field::Integer(rng.i32(1..100_000))),
            ("stock", Field::Integer(rng.i32(0..500))),
            ("is_active", Field::Boolean(rng.u8(..10) > 0)),
            ("created_at", Field::Float(created_at)),
            ("updated_at", Field::Float(created_at + rng.f64() * 1e7)),
        ];
        records.push(Record::String(encode_pickle("shop.models", "Product", &attributes)));
    }
    Ok(records)
}

/// Listings of random packages, with log-uniform sizes from 1 to 30 KB.
pub fn build_page_fragments(rng: &mut Rng) -> Result<Vec<Record>> {
    let packages = get_packages()?;
    let generate_fragment = |_| {
        let min_len = (1000.0 * 30f64.powf(rng.f64())) as usize;
        let mut html = format!("<ul class=\"results\" data-request=\"{}\">\n", generate_token(rng));
        while html.len() < min_len {
            html += &render_list_item(choose_item(rng, packages));
        }
        Record::String((html + "</ul>\n").into())
    };
    Ok((0..8_000).map(generate_fragment).collect())
}

fn render_list_item(package: &Package) -> String {
    let [name, version, section, description, maintainer, path, size] =
        ["Package", "Version", "Section", "Description", "Maintainer", "Filename", "Size"]
            .map(|field| package.get_field(field).replace('&', "&amp;").replace('<', "&lt;"));
    format!(
        r#"  <li class="card card--{section}">
    <h3 class="card__title"><a href="/packages/{name}">{name}</a> <small>{version}</small></h3>
    <p class="card__text">{description}</p>
    <p class="card__meta text-muted">Maintained by {maintainer}</p>
    <a class="button button--primary" href="/debian/{path}">Download ({size} bytes)</a>
  </li>
"#
    )
}

/// A mirror's access log, in streams of 100 to 300 events.
pub fn build_log_streams(rng: &mut Rng) -> Result<Vec<Record>> {
    let packages = get_packages()?;
    let mut records = Vec::new();
    for _ in 0..1_000 {
        let mut time_ms = rng.u64(TIME_RANGE) * 1000;
        let mut entries = Vec::new();
        for _ in 0..rng.usize(100..=300) {
            time_ms += rng.u64(1..2000);
            let package = choose_item(rng, packages);
            let fields = [
                ("request_id", generate_token(rng)),
                ("client", generate_address(rng)),
                ("method", choose_item(rng, &["GET", "GET", "GET", "HEAD"]).to_string()),
                ("path", format!("/debian/{}", package.get_field("Filename"))),
                ("status", choose_item(rng, &[200, 200, 200, 206, 304, 404]).to_string()),
                ("bytes", package.get_field("Size").into()),
                ("duration_ms", format!("{:.3}", 1000f64.powf(rng.f64()))),
                ("user_agent", generate_user_agent(rng)),
            ];
            let elements = fields.into_iter().flat_map(|(name, value)| [name.into(), value.into()]);
            entries.push(StreamEntry { id: format!("{time_ms}-0"), elements: elements.collect() });
        }
        records.push(Record::Stream(entries));
    }
    Ok(records)
}

/// Activity feeds: lists of 5 to 35 API objects in MessagePack.
pub fn build_message_pack_lists(rng: &mut Rng) -> Result<Vec<Record>> {
    let packages = get_packages()?;
    let mut records = Vec::new();
    for _ in 0..10_000 {
        let mut objects = Vec::new();
        for _ in 0..rng.usize(5..=35) {
            let package = choose_item(rng, packages);
            let action = *choose_item(rng, &["published", "starred", "commented", "reported"]);
            objects.push(encode_message_pack(&[
                ("event_id", Field::Bytes(&generate_bytes(rng, 16))),
                ("action", Field::Text(action)),
                ("actor_id", Field::Integer(rng.i32(1..10_000_000))),
                ("actor", Field::Text(package.get_field("Maintainer"))),
                ("project", Field::Text(package.get_field("Package"))),
                ("version", Field::Text(package.get_field("Version"))),
                ("summary", Field::Text(package.get_field("Description"))),
                ("comment_count", Field::Integer(rng.i32(0..100))),
                ("is_read", Field::Boolean(rng.bool())),
                ("timestamp", Field::Float(rng.u64(TIME_RANGE) as f64 + rng.f64())),
            ]));
        }
        records.push(Record::List(objects));
    }
    Ok(records)
}
