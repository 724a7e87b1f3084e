"""Studies of methods: fair comparisons, and the contract suite."""
