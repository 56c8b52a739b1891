package shell

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func nest(opening, middle, closing string, n int) string {
	return strings.Repeat(opening, n) + middle + strings.Repeat(closing, n)
}

func TestDepth(t *testing.T) {
	l := denyList(t)
	for _, shape := range [][3]string{{"( ", "ls", " )"}, {"ls \"$(", "ls", ")\""}, {"{ ", "ls", "; }"}, {"if ls; then ", "ls", "; fi"}, {"nice ", "ls", ""}} {
		if _, _, err := l.Script(nest(shape[0], shape[1], shape[2], maxDepth)); err != nil {
			t.Errorf("%q at the limit: %v", shape[0], err)
		}
		if _, _, err := l.Script(nest(shape[0], shape[1], shape[2], maxDepth+1)); !errors.Is(err, errDeep) {
			t.Errorf("%q past the limit: %v", shape[0], err)
		}
	}
	// Arithmetic takes the most stack for each level.
	if _, _, err := l.Script(nest("((", nest("(", "1"+strings.Repeat(" ", 4096), ")", maxDepth-1), "))", 1)); err != nil {
		t.Errorf("arithmetic at the limit: %v", err)
	}
}

func TestHugeScripts(t *testing.T) {
	l := denyList(t)
	for _, c := range []struct {
		start, unit string
		want        error
	}{
		{"", "(", errDeep}, {"", "$(", errDeep}, {"", "{ ", errDeep}, {"", "${a:-", errDeep}, {"", "\"$(", errDeep}, {"", "<(", errDeep},
		{"", "if ", errDeep}, {"", "time ", errDeep}, {"", "f() ", errDeep}, {"[[ ", "! ", errDeep}, {"[[ ", "a && ", errDeep},
		{"((", "!", errDeep}, {"((", "a=", errDeep}, {"((", "a[", errDeep}, {"", "cat <<E\n$(", errDeep},
		{"", "a|", errLong}, {"", "a&&", errLong}, {"((", "1+", errLong},
	} {
		if _, _, err := l.Script(c.start + strings.Repeat(c.unit, 16<<20/len(c.unit))); !errors.Is(err, c.want) {
			t.Errorf("16 MiB of %q: got %v, want %v", c.unit, err, c.want)
		}
	}
	for _, script := range []string{strings.Repeat("eval ", 20_000) + "ls", strings.Repeat("find -exec ", 90) + "ls"} {
		if _, _, err := l.Script(script); !errors.Is(err, errWork) {
			t.Errorf("%.20q: got %v, want %v", script, err, errWork)
		}
	}
	if holds, _, err := l.Script(strings.Repeat("ls | ls && ", 10_000) + "git push"); !holds {
		t.Errorf("the end of a long chain was not reached: %v", err)
	}
}

func BenchmarkScript(b *testing.B) {
	l := allowList(b)
	run := func(name, script, want string) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(script)))
			b.ReportAllocs()
			for b.Loop() {
				if got, why := l.outcome(l.Script(script)); got != want {
					b.Fatalf("%s (%s), want %s", got, why, want)
				}
			}
		})
	}
	const line = "git status -s && ls src | grep -v test 2>/dev/null\n"
	run("typical", line, admitted)
	for _, kib := range []int{4, 32, 256} {
		lines := strings.Repeat(line, kib<<10/len(line))
		run(fmt.Sprintf("lines/%dKiB", kib), lines, admitted)
		run(fmt.Sprintf("chain/%dKiB", kib), strings.Repeat("grep abc|", kib<<10/9)+"ls", admitted)
		run(fmt.Sprintf("subshells100/%dKiB", kib), nest("( ", lines, " )", maxDepth), admitted)
		for range 4 {
			lines = "sh -c '" + strings.ReplaceAll(lines, "'", `'\''`) + "'"
		}
		run(fmt.Sprintf("sh-c4/%dKiB", kib), lines, admitted)
	}
	run("lines/16MiB", strings.Repeat(line, 16<<20/len(line)), admitted)
	run("refused/parentheses", strings.Repeat("(", 16<<20), unjudged)
	run("refused/substitutions", strings.Repeat("$(", 8<<20), unjudged)
	run("refused/chain", strings.Repeat("a|", 8<<20), unjudged)
}
