package engine

import "reflect"

// maxWrappers ends the search in a handle that embeds itself.
const maxWrappers = 100

// Unwrap returns the T that a handle is or embeds, unless that is nil. It follows the embedded fields
// that have the handle's methods. Libraries wrap a transaction that way, and share no method that gives it back.
func Unwrap[T, Handle any](handle Handle) (inner T, found bool) {
	methods, value := reflect.TypeFor[Handle](), reflect.ValueOf(handle)
	for range maxWrappers {
		if value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		if !reflect.Indirect(value).IsValid() {
			break
		}
		if value.CanInterface() {
			if inner, found = reflect.TypeAssert[T](value); found {
				break
			}
		}
		value = embedded(reflect.Indirect(value), methods)
	}
	return inner, found
}

// embedded returns a struct's first embedded field that has the methods, or the zero Value.
func embedded(outer reflect.Value, methods reflect.Type) reflect.Value {
	if outer.Kind() == reflect.Struct {
		for field, value := range outer.Fields() {
			if field.Anonymous && (field.Type.Implements(methods) || reflect.PointerTo(field.Type).Implements(methods)) {
				return value
			}
		}
	}
	return reflect.Value{}
}
