mod disk;
mod model;
mod rig;
