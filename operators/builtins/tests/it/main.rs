mod model;
mod rig;
mod window;
