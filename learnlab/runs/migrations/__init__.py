"""Turns what earlier releases stored into today's form, as it is read. Nothing else knows an older format."""
