// Package recipes shows how Baton works with other libraries. Each folder is a
// small, tested piece of code to copy. The recipes are a module of their own, so
// that Baton does not depend on those libraries.
package recipes
