package toolgate

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/document"
)

// WatchOptions configure [Gate.Watch].
type WatchOptions struct {
	// Policy is the name of the policy that the file holds, as in
	// [Caller.Policy]. If it is empty, the file holds the gate's own.
	Policy string

	// OnReload is called with nil when a changed file has been put in force,
	// and with the reason when one has been refused. To tell clients that
	// their tools may have changed, call [NotifyToolListChanged] from it.
	OnReload func(error)
}

// watchInterval is how often the file is read. Reading it by name sees every
// way of saving, renames and symbolic link swaps among them, on any file system.
const watchInterval = 250 * time.Millisecond

// Watch keeps the policy in a file in force, until ctx ends; then it returns
// nil. It returns an error only if the file cannot be read at the start.
// Opts may be nil.
//
// A change takes effect within a second. A file that is missing, empty, not
// valid, failing its own tests or half-written is logged, and leaves the last
// good policy in force.
//
// YAML that is cut short can still parse, so Watch waits for a file to stop
// changing, and refuses one that was written in place and seems to have lost
// its end. To be certain, save by renaming, or end the file with the line
// "...": once it has that line, Watch accepts no YAML without it.
func (g *Gate) Watch(ctx context.Context, path string, opts *WatchOptions) error {
	if opts == nil {
		opts = &WatchOptions{}
	}
	last := readVersionOf(path)
	if last.err != nil {
		return last.err
	}
	good, handled := last, false
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for first := true; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now := readVersionOf(path)
		if !now.same(last) {
			last, handled, first = now, false, false
			continue
		}
		if handled {
			continue
		}
		handled = true
		policy, err := now.compile(path, good)
		if err == nil {
			good = now
			if g.inForce(opts.Policy) == policy.fingerprint && first {
				continue // it is the file that the gate was made from
			}
			g.install(opts.Policy, policy)
			g.logger().Info("toolgate: reloaded the policy", "file", path, "fingerprint", policy.fingerprint)
		} else {
			g.logger().Error("toolgate: the policy file was refused; the last good policy stays in force", "file", path, "error", err)
		}
		g.telemetry.countReload(err)
		if opts.OnReload != nil {
			opts.OnReload(err)
		}
	}
}

// inForce returns the fingerprint of the policy with a name, if there is one.
func (g *Gate) inForce(name string) string {
	if policy := g.policies.Load().choose(&Caller{Grant: anonymous, Policy: name}); policy != nil {
		return policy.fingerprint
	}
	return ""
}

// A fileVersion is one reading of a watched file.
type fileVersion struct {
	data []byte
	info os.FileInfo
	err  error
}

func readVersionOf(path string) (v fileVersion) {
	if v.info, v.err = os.Stat(path); v.err == nil {
		v.data, v.err = document.ReadFile(path)
	}
	if v.err != nil {
		v.err = fmt.Errorf("toolgate: reading the policy: %w", v.err)
	}
	return v
}

func (v fileVersion) same(other fileVersion) bool {
	if v.err != nil || other.err != nil {
		return v.err != nil && other.err != nil
	}
	return bytes.Equal(v.data, other.data) && os.SameFile(v.info, other.info)
}

func (v fileVersion) compile(path string, good fileVersion) (*compiled, error) {
	if v.err != nil {
		return nil, v.err
	}
	_, policy, err := parse(path, v.data)
	if err != nil {
		return nil, err
	}
	if sign := v.cutShort(good); sign != "" {
		return nil, fmt.Errorf(`%s: the file seems half-written, since %s; if it is whole, end it with the line "..."`, path, sign)
	}
	return policy, nil
}

// cutShort compares a file that parses with the last good one, and returns
// what suggests that it has lost its end.
func (v fileVersion) cutShort(good fileVersion) (sign string) {
	text, _ := document.Text(v.data)
	before, _ := document.Text(good.data)
	lines, linesBefore := contentLines(text), contentLines(before)
	if len(lines) == 0 || len(linesBefore) == 0 {
		return ""
	}
	end, endBefore := lines[len(lines)-1], linesBefore[len(linesBefore)-1]
	switch {
	case end == "..." || strings.ContainsAny(lines[0][:1], "{/"): // braces do not parse until they close
		return ""
	case endBefore == "...":
		return "it has lost its last line"
	case !os.SameFile(v.info, good.info): // it was renamed into place
		return ""
	case strings.HasSuffix(before, "\n") && !strings.HasSuffix(text, "\n"):
		return "it stops in the middle of a line"
	case len(lines) < len(linesBefore) && end != endBefore && slices.Contains(linesBefore, end),
		strings.HasPrefix(before, text) && !slices.Equal(lines, linesBefore):
		return "it stops where the last good one went on"
	}
	return ""
}

// contentLines returns the lines that are not blank or comments.
func contentLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if content := strings.TrimSpace(line); content != "" && content[0] != '#' {
			lines = append(lines, strings.TrimRight(line, " \t\n"))
		}
	}
	return lines
}
