//! Another machine, which is reached through the user's own `ssh` or `adb`. All that runs there is `agent.sh`.

mod address;
mod connection;
mod facts;
mod link;

pub use address::{Address, Ports};
pub use connection::{Lost, Parcel, quote};
pub use facts::Platform;
pub use link::{Target, Tunnel};
