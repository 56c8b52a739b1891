package rule

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolgate/toolgate/internal/args"
)

// An inlineSchema is the operand of the schema operator.
type inlineSchema struct {
	root     *jsonschema.Schema
	patterns map[string]*regexp.Regexp // the keys of patternProperties
}

func schema(operand args.Value) (test, error) {
	if operand.Kind != args.Object {
		return nil, fmt.Errorf("want a JSON Schema as an object, and it is %s", operand.Kind)
	}
	s := inlineSchema{root: new(jsonschema.Schema), patterns: map[string]*regexp.Regexp{}}
	if err := json.Unmarshal([]byte(operand.Raw), s.root); err != nil {
		return nil, fmt.Errorf("not a JSON Schema: %w", err)
	}
	if err := s.vet(s.root, map[*jsonschema.Schema]bool{}); err != nil {
		return nil, err
	}
	resolved, err := s.root.Resolve(nil)
	if err != nil {
		return nil, fmt.Errorf("not a JSON Schema: %w", err)
	}
	return func(v args.Value) (Truth, string) {
		if v.Kind == args.Missing {
			return unfit(v, "")
		}
		raw := []byte(v.Raw)
		var value any
		if json.Unmarshal(raw, &value) != nil { // the JSON is valid, so a number overflowed
			return Unknown, hugeNumber
		}
		if err := s.ambiguity(value, []*jsonschema.Schema{s.root}); err != nil {
			return Unknown, err.Error()
		}
		return truth(resolved.Validate(value) == nil), "" // the validator's error quotes the value
	}, nil
}

var (
	typeNames = []string{"", "null", "boolean", "integer", "number", "string", "array", "object"}
	drafts    = []string{"", "https://json-schema.org/draft/2020-12/schema"}
)

// vet refuses what the validator would ignore, or follow for ever.
// In done, false marks a schema that is still being vetted.
func (s *inlineSchema) vet(node *jsonschema.Schema, done map[*jsonschema.Schema]bool) error {
	if finished, seen := done[node]; node == nil || finished {
		return nil
	} else if seen {
		return errors.New("the schema refers to itself")
	}
	done[node] = false
	switch {
	case len(node.Extra) > 0:
		return fmt.Errorf("the schema has the unknown keyword %q", slices.Min(slices.Collect(maps.Keys(node.Extra))))
	case node.Format != "" || node.ContentEncoding != "" || node.ContentMediaType != "" || node.ContentSchema != nil:
		return errors.New("format and the content keywords are not checked; use pattern")
	case node.ID != "" || node.DynamicRef != "" || node.Ref != "" && s.target(node) == nil:
		return errors.New("the schema may refer only to its own #/$defs/name")
	case !slices.Contains(drafts, node.Schema) || node.ItemsArray != nil || node.AdditionalItems != nil ||
		len(node.DependencySchemas)+len(node.DependencyStrings) > 0:
		return errors.New("the schema must be written in draft 2020-12")
	}
	for _, name := range append(slices.Clip(node.Types), node.Type) {
		if !slices.Contains(typeNames, name) {
			return fmt.Errorf("the schema has the unknown type %q", name)
		}
	}
	for pattern := range node.PatternProperties {
		var err error
		if s.patterns[pattern], err = regexp.Compile(pattern); err != nil {
			return err
		}
	}
	children := slices.Concat(s.alongside(node), forElements(node), []*jsonschema.Schema{node.AdditionalProperties, node.UnevaluatedProperties, node.PropertyNames})
	for _, group := range []map[string]*jsonschema.Schema{node.Properties, node.PatternProperties, node.Defs, node.Definitions} {
		children = slices.AppendSeq(children, maps.Values(group))
	}
	for _, child := range children {
		if err := s.vet(child, done); err != nil {
			return err
		}
	}
	done[node] = true
	return nil
}

func (s *inlineSchema) target(node *jsonschema.Schema) *jsonschema.Schema {
	if name, ok := strings.CutPrefix(node.Ref, "#/$defs/"); ok && !strings.ContainsAny(name, "/~%") {
		return s.root.Defs[name]
	}
	if name, ok := strings.CutPrefix(node.Ref, "#/definitions/"); ok && !strings.ContainsAny(name, "/~%") {
		return s.root.Definitions[name]
	}
	return nil
}

// alongside returns the schemas that apply to the same value as node. Some are nil.
func (s *inlineSchema) alongside(node *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(node.AllOf, node.AnyOf, node.OneOf, []*jsonschema.Schema{node.Not, node.If, node.Then, node.Else, s.target(node)})
	return slices.AppendSeq(all, maps.Values(node.DependentSchemas))
}

func forElements(node *jsonschema.Schema) []*jsonschema.Schema {
	return append(slices.Clip(node.PrefixItems), node.Items, node.Contains, node.UnevaluatedItems)
}

// ambiguity looks in a value for what decoders read in different ways: a huge
// number, or a key that differs only by case from one that the schemas name.
func (s *inlineSchema) ambiguity(value any, schemas []*jsonschema.Schema) error {
	switch value := value.(type) {
	case float64:
		if math.Abs(value) > args.MaxNumber {
			return errors.New(hugeNumber)
		}
	case []any:
		var inner []*jsonschema.Schema
		for _, node := range s.expand(schemas) {
			inner = append(inner, forElements(node)...)
			if node.UniqueItems && len(value) > maxUnique && slices.ContainsFunc(value, isContainer) {
				return fmt.Errorf("expected at most %d elements where lists or objects must be unique", maxUnique)
			}
		}
		for _, element := range value {
			if err := s.ambiguity(element, inner); err != nil {
				return err
			}
		}
	case map[string]any:
		return s.ambiguousMember(value, s.expand(schemas))
	}
	return nil
}

// maxUnique bounds a check that the validator can be made to do in quadratic time.
const maxUnique = 100

func isContainer(value any) bool {
	_, list := value.([]any)
	_, object := value.(map[string]any)
	return list || object
}

func (s *inlineSchema) ambiguousMember(object map[string]any, schemas []*jsonschema.Schema) error {
	var names []string
	for _, node := range schemas {
		names = slices.AppendSeq(append(names, node.Required...), maps.Keys(node.Properties))
		names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(node.DependentRequired)), maps.Keys(node.DependentSchemas))
	}
	for key, member := range object {
		for _, name := range names {
			if key != name && strings.EqualFold(key, name) {
				return args.FoldError(key, name)
			}
		}
		var inner []*jsonschema.Schema
		for _, node := range schemas {
			if named := node.Properties[key]; named != nil {
				inner = append(inner, named)
			} else {
				inner = append(inner, node.AdditionalProperties, node.UnevaluatedProperties)
			}
			for pattern, matched := range node.PatternProperties {
				if s.patterns[pattern].MatchString(key) {
					inner = append(inner, matched)
				}
			}
		}
		if err := s.ambiguity(member, inner); err != nil {
			return err
		}
	}
	return nil
}

// expand returns the schemas with all that apply alongside them, each once.
func (s *inlineSchema) expand(schemas []*jsonschema.Schema) (all []*jsonschema.Schema) {
	for queue := slices.Clip(schemas); len(queue) > 0; queue = queue[1:] {
		if node := queue[0]; node != nil && !slices.Contains(all, node) {
			all, queue = append(all, node), append(queue, s.alongside(node)...)
		}
	}
	return all
}
