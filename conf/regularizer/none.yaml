# No regularizer.
{}
