mod disruption;
mod faults;
mod install;
mod resource;
mod rollout;
