//! Data passes between Pinion and real servers, and a real file system fills.

mod backups;
mod changes;
mod files;
mod full_disk;
mod payloads;
mod sample;
