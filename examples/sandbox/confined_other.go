//go:build !linux

package main

// Bubblewrap needs Linux, so a worker is never confined here.

func enterConfinement() (confined bool, err error) { return false, nil }

func endLeftovers() {}
