//! The HTTP server, which accepts requests only from the page that the user opened.
//!
//! Any site in the same browser can send requests to loopback, so there are three checks. Every
//! path begins with a random token. `Host` must name this server, which prevents DNS rebinding.
//! `Origin`, which browsers add to cross-site requests, must match `Host`.

use std::io::{Error, Read, Result};
use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;
use subtle::ConstantTimeEq;
use tiny_http::{Header, Method, Request, Response, Server};

use crate::api::Api;
use crate::files;

const MAX_BODY_BYTES: usize = 64 << 10;

const RESPONSE_HEADERS: [(&str, &str); 4] = [
    ("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
];

pub struct HttpServer {
    server: Server,
    port: u16,
    /// `/token/`
    path_prefix: String,
}

/// A status, a media type and a body.
type ResponseParts = (u16, &'static str, String);

impl HttpServer {
    pub fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| Error::other(format!("cannot listen on port {port}: {error}")))?;
        // Accepted sockets inherit TCP_NODELAY. Without it a response body can be delayed by 40 ms
        // after its header.
        socket2::SockRef::from(&listener).set_tcp_nodelay(true)?;
        let port = listener.local_addr()?.port();
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| Error::other(error.to_string()))?;
        let server = Server::from_listener(listener, None).map_err(Error::other)?;
        Ok(Self { server, port, path_prefix: format!("/{:032x}/", u128::from_le_bytes(token)) })
    }

    pub fn format_url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.path_prefix)
    }

    /// Spawns a thread per request, so that a BLPOP does not delay the push that unblocks it.
    pub fn serve(&self, api: &Api) {
        std::thread::scope(|scope| {
            for mut request in self.server.incoming_requests() {
                scope.spawn(move || {
                    let response = self.handle_request(&mut request, api);
                    send_response(request, response);
                });
            }
        });
    }

    fn handle_request(&self, request: &mut Request, api: &Api) -> ResponseParts {
        let Some(path) = self.authorize_request(request) else {
            return (403, "text/plain", "Open the address that kuai-tour printed.".into());
        };
        match (request.method(), path.strip_prefix("api/")) {
            (Method::Post, Some(action)) => {
                let result = read_body(request).and_then(|line| api.handle_action(action, &line));
                let body = match result {
                    Ok(reply) => json!({ "reply": reply }),
                    Err(error) => json!({ "failure": error.to_string() }),
                };
                (200, "application/json", body.to_string())
            }
            (Method::Get, None) if let Some((media_type, text)) = files::get_file(&path) => {
                (200, media_type, text)
            }
            _ => (404, "text/plain", "Not found.".into()),
        }
    }

    /// Returns the path after the token, if `request` passes all three checks.
    fn authorize_request(&self, request: &Request) -> Option<String> {
        let header = |name| {
            let found = request.headers().iter().find(|header| header.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        let host = header("Host")?;
        let (prefix, path) = request.url().split_at_checked(self.path_prefix.len())?;
        let is_authorized = bool::from(prefix.as_bytes().ct_eq(self.path_prefix.as_bytes()))
            && ["127.0.0.1", "localhost"]
                .iter()
                .any(|name| host == format!("{name}:{}", self.port))
            && header("Origin").is_none_or(|origin| origin == format!("http://{host}"));
        is_authorized.then(|| path.into())
    }
}

fn read_body(request: &mut Request) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    request.as_reader().take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body)?;
    if body.len() > MAX_BODY_BYTES {
        return Err(Error::other(format!("a line has at most {MAX_BODY_BYTES} bytes")));
    }
    Ok(body)
}

fn send_response(request: Request, (status, media_type, body): ResponseParts) {
    let content_type = format!("{media_type}; charset=utf-8");
    let mut response = Response::from_data(body).with_status_code(status);
    for (name, value) in RESPONSE_HEADERS.into_iter().chain([("Content-Type", &*content_type)]) {
        response.add_header(Header::from_bytes(name, value).expect("response headers are ASCII"));
    }
    // A write error means that the browser has disconnected, and is ignored.
    _ = request.respond(response);
}
