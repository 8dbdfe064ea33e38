"""One fit as a function from a task to a result, and the means to run and to store many."""
