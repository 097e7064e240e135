"""Reading whole-slide images. Coordinates are absolute level-0 pixels throughout."""
