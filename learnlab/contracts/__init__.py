"""What each kind of component must do. Import these from `learnlab.interfaces`."""
