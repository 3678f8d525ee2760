//! The client, its builder, and one thin method for each route of the service.

mod builder;
mod cancel;
mod download;
mod handle;
mod list;
mod staged_file;
mod tasks;
mod upload;

pub use builder::ClientBuilder;
pub use download::Download;
pub use handle::Client;
pub(crate) use tasks::TaskRoutes;
pub use upload::Upload;
