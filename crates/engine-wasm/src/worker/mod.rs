//! An engine behind a worker. A call goes from the page's `stub` over a `link`, as a `frame`, to the
//! worker's `host`.
//!
//! Each connection is a session, with calls and an end of its own. `connection` keeps the page's
//! records of one session; `sessions` and `status` keep the worker's. Those three do no I/O.

mod connection;
mod frame;
mod host;
mod link;
mod sessions;
mod status;
mod stub;
