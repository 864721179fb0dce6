//! An engine behind a worker: the page's stub, the worker's host, and the frames between them.

mod frame;
mod host;
mod stub;
