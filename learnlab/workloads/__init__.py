"""Objectives, with what is known of them."""
