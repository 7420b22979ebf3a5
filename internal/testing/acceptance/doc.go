// Package acceptance holds the tests that span every recipe. It has no code of its own.
package acceptance
