mod cases;
mod live;
mod scoring;
