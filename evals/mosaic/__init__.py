"""Mosaic cohorts: real tissue in a made-up arrangement, with lesions of known outline."""
