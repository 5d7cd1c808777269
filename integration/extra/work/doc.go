// Package work tests Store.Work with libraries that the product does not need.
package work
