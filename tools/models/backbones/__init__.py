"""One loader per family of image encoders, each returning a `Backbone`."""
