package main

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
)

// prelude takes a function that prints a line, and defines console on it.
const prelude = `print => {
	const show = value => {
		if (typeof value !== "object" || value instanceof Error || value instanceof RegExp) return String(value);
		try { return JSON.stringify(value, (_, v) => v instanceof Map || v instanceof Set ? [...v] : v); } catch { return String(value); }
	};
	const log = (...values) => print(values.map(show).join(" "));
	globalThis.console = {log, info: log, warn: log, error: log, debug: log};
	return log;
}`

// A javaScript is one session's interpreter. Its code sees the language's own
// built-ins, console and the uploaded files, and nothing of the host.
type javaScript struct {
	vm    *goja.Runtime
	files *goja.Object
	log   func(goja.Value) error
	out   *output // of the run in progress
}

func newJavaScript() (*javaScript, error) {
	vm := goja.New()
	vm.SetMaxCallStackSize(5000)
	// Otherwise a sourceMappingURL comment makes goja read a file of the host.
	vm.SetParserOptions(parser.WithDisableSourceMaps)
	js := &javaScript{vm: vm, files: vm.CreateObject(nil)}

	var install func(func(string)) func(goja.Value) error
	fn, err := vm.RunString(prelude)
	if err != nil {
		return nil, err
	}
	if err := vm.ExportTo(fn, &install); err != nil {
		return nil, err
	}
	js.log = install(func(line string) { fmt.Fprintln(js.out, line) })
	return js, vm.Set("files", js.files)
}

func (js *javaScript) addFile(name, text string) error {
	return js.files.DefineDataProperty(name, js.vm.ToValue(text), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE)
}

// run runs code, then prints the value of its last statement.
func (js *javaScript) run(code string, out *output) error {
	js.out = out
	out.stop = func() { js.vm.Interrupt(nil) }
	defer js.vm.ClearInterrupt()

	value, err := js.vm.RunScript("code.js", code)
	if err == nil {
		value, err = js.settled(value)
	}
	if err == nil && !goja.IsUndefined(value) {
		err = js.log(value)
	}
	if _, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return errors.New("RangeError: too much recursion")
	}
	if err != nil {
		// Describing a thrown value runs its toString, which can throw too.
		text := "uncaught exception"
		_ = js.vm.Try(func() { text = err.Error() })
		return errors.New(text)
	}
	return nil
}

// settled returns the result of a promise, or why it failed. Any other value is its own result.
func (js *javaScript) settled(value goja.Value) (goja.Value, error) {
	if value.ExportType() != reflect.TypeFor[*goja.Promise]() {
		return value, nil
	}
	switch promise := value.Export().(*goja.Promise); promise.State() {
	case goja.PromiseStateFulfilled:
		return promise.Result(), nil
	case goja.PromiseStateRejected:
		return nil, js.vm.Try(func() { panic(promise.Result()) })
	}
	return nil, errors.New("the promise never settled; there are no timers or I/O here")
}
