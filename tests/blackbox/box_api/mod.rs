//! box-api, as its clients and operators meet it.

mod audit;
mod command;
mod data_folder;
mod fixture;
mod named_ops;
mod needs_openssh;
mod needs_redis;
mod replay;
mod scope;
mod sessions;
mod settings;
mod signatures;
mod upstream;
