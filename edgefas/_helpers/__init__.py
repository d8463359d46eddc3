"""Small helpers that know nothing about faces. They are private to edgefas."""
