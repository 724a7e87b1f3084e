"""The one store of results: from a spec to what its run scored, wherever that lies."""
