package document

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

func parseJSON(text string) (*Node, error) {
	places := newPositions(text)
	if offset := firstTooDeep(text); offset >= 0 {
		line, column := places.at(offset)
		return nil, &Problem{Line: line, Column: column, Message: tooDeep}
	}
	value, err := hujson.Parse([]byte(text + "\n")) // a last comment needs its line end
	if err != nil {
		p := &Problem{}
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &p.Line, &p.Column) // else no position
		p.Message = "not valid JSON: " + strings.TrimPrefix(err.Error(), fmt.Sprintf("hujson: line %d, column %d: ", p.Line, p.Column))
		return nil, p
	}
	return fromJSON(&value, places), nil
}

func fromJSON(v *hujson.Value, places *positions) *Node {
	n := &Node{}
	n.Line, n.Column = places.at(v.StartOffset)
	switch v := v.Value.(type) {
	case *hujson.Object:
		n.Kind = Object
		for i := range v.Members {
			n.Fields = append(n.Fields, Field{fromJSON(&v.Members[i].Name, places), fromJSON(&v.Members[i].Value, places)})
		}
	case *hujson.Array:
		n.Kind = List
		for i := range v.Elements {
			n.Items = append(n.Items, fromJSON(&v.Elements[i], places))
		}
	case hujson.Literal:
		n.Text = v.String()
		switch v.Kind() {
		case '"':
			n.Kind = String
		case '0':
			n.Kind = Number
		case 't', 'f':
			n.Kind = Bool
		}
	}
	return n
}

// firstTooDeep returns the offset of the first bracket past MaxDepth, or -1.
// The parser recurses without a limit of its own.
func firstTooDeep(text string) int {
	skipTo := func(i int, end string) int {
		before, _, _ := strings.Cut(text[i:], end)
		return i + len(before) + len(end) - 1
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return i
			}
		case c == '}' || c == ']':
			depth--
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case strings.HasPrefix(text[i:], "//"):
			i = skipTo(i+2, "\n")
		case strings.HasPrefix(text[i:], "/*"):
			i = skipTo(i+2, "*/")
		}
	}
	return -1
}

// positions turns ascending byte offsets into lines and columns, in one pass.
type positions struct {
	text                 string
	offset, line, column int
}

func newPositions(text string) *positions { return &positions{text: text, line: 1, column: 1} }

func (p *positions) at(offset int) (line, column int) {
	passed := p.text[p.offset:offset]
	if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
		p.line += strings.Count(passed, "\n")
		p.column, passed = 1, passed[last+1:]
	}
	p.column += utf8.RuneCountInString(passed)
	p.offset = offset
	return p.line, p.column
}
