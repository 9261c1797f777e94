//! Black-box tests of the built `boxgate` program, over real sockets.
