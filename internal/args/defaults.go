package args

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Defaults are the values that a handler gets for the members that an object lacks.
type Defaults []memberDefault

type memberDefault struct {
	key, value string // no value: the member has only defaults inside it
	inside     Defaults
}

// SchemaDefaults finds the defaults in a JSON Schema where the MCP SDK does:
// in properties that are not required, at any depth, and not behind $ref or items.
func SchemaDefaults(schema []byte) (Defaults, error) {
	if len(schema) > 0 && !json.Valid(schema) {
		return nil, errors.New("the tool's input schema is not valid JSON")
	}
	return schemaDefaults(gjson.ParseBytes(schema), MaxDepth), nil
}

func schemaDefaults(schema gjson.Result, depth int) (defaults Defaults) {
	properties := schema.Get("properties")
	if depth == 0 || !properties.IsObject() {
		return nil
	}
	required := schema.Get("required").Array()
	properties.ForEach(func(key, property gjson.Result) bool {
		d := memberDefault{key.Str, property.Get("default").Raw, schemaDefaults(property, depth-1)}
		isRequired := slices.ContainsFunc(required, func(r gjson.Result) bool { return r.Str == key.Str })
		if !isRequired && (d.value != "" || d.inside != nil) {
			defaults = append(defaults, d)
		}
		return true
	})
	return defaults
}

// ValueDefaults takes as defaults what is in a handler's decoded input, as
// JSON, and would not be there had it been decoded from no arguments.
func ValueDefaults(input, blank []byte) Defaults {
	return valueDefaults(string(input), string(blank), MaxDepth)
}

func valueDefaults(raw, blank string, depth int) (defaults Defaults) {
	if depth == 0 || !strings.HasPrefix(raw, "{") {
		return nil
	}
	var zeros map[string]string
	if strings.HasPrefix(blank, "{") {
		zeros = maps.Collect(Members(blank))
	}
	for key, value := range Members(raw) {
		if value != "null" && value != zeros[key] {
			defaults = append(defaults, memberDefault{key, value, valueDefaults(value, zeros[key], depth-1)})
		}
	}
	return defaults
}

// Fill returns the object with the defaults that bear on the paths added to it.
// What the object held is kept byte for byte.
func (ds Defaults) Fill(object string, paths []*Path) string {
	steps := make([][]Step, len(paths))
	for i, p := range paths {
		steps[i] = p.Steps
	}
	return ds.fill(object, steps)
}

func (ds Defaults) fill(object string, paths [][]Step) string {
	if len(ds) == 0 || len(paths) == 0 || !strings.HasPrefix(object, "{") {
		return object
	}
	present := map[string]gjson.Result{}
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		present[unquote(key.Raw)] = value
		return true
	})

	var added []string
	var changed []gjson.Result // members that gained defaults, with their new JSON in Str
	for _, d := range ds {
		below := pathsBelow(paths, d.key)
		switch value, ok := present[d.key]; {
		case len(below) == 0:
		case ok:
			value.Str = d.inside.fill(value.Raw, below)
			changed = append(changed, value)
		case d.value != "":
			added = append(added, marshal(d.key)+":"+d.inside.fill(d.value, below))
		default:
			if made := d.inside.fill("{}", below); made != "{}" {
				added = append(added, marshal(d.key)+":"+made)
			}
		}
	}

	// Defaults go first, since a decoder that folds case lets the last key win.
	var b strings.Builder
	b.WriteString("{" + strings.Join(added, ","))
	if len(added) > 0 && len(present) > 0 {
		b.WriteByte(',')
	}
	slices.SortFunc(changed, func(a, b gjson.Result) int { return a.Index - b.Index })
	from := 1
	for _, value := range changed {
		b.WriteString(object[from:value.Index])
		b.WriteString(value.Str)
		from = value.Index + len(value.Raw)
	}
	b.WriteString(object[from:])
	return b.String()
}

// pathsBelow returns what is left of the paths that lead into a key.
// A path that has ended reads everything below it.
func pathsBelow(paths [][]Step, key string) (below [][]Step) {
	for _, steps := range paths {
		if len(steps) == 0 {
			below = append(below, nil)
		} else if steps[0].Key == key {
			below = append(below, steps[1:])
		}
	}
	return below
}
