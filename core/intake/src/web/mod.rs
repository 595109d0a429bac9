//! The logs of nginx and Apache, and what the requests in them carry.

mod access;
mod attack;
mod errors;
mod request;

pub use access::{parse_access_line, parse_forwarded_hops};
pub use errors::{parse_apache_error, parse_nginx_error};
pub use request::{is_static, parse_request};
