# The demo, as `make run` gives it.
extends: objectives
private: true  # the data's licences keep its text out of this repository
