package rule

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/printable"
)

// A host is a name or address in the one spelling that is compared.
type host struct {
	name string // in an entry, a name that starts with a dot stands for its subdomains
	port uint64 // in an entry, 0 stands for any
}

func hostIn(operand args.Value) (test, error) {
	entries, ok := stringsOf(operand)
	if !ok {
		return nil, errWantStrings
	}
	hosts := make([]host, len(entries))
	for i, entry := range entries {
		if hosts[i], ok = parseEntry(entry); !ok {
			return nil, fmt.Errorf("%s is not a host; write example.com, *.example.com, example.com:8443 or [2001:db8::1], in ASCII and with no scheme or path", printable.Quote(entry))
		}
	}
	return onString(func(text string) (Truth, string) {
		u, err := url.Parse(origin.FindString(text)) // a stray % further on has no bearing on the host
		if err != nil || strings.ContainsFunc(text, unicode.IsControl) || defaultPorts[u.Scheme] == 0 {
			return Unknown, "expected an http or https URL"
		}
		h, ok := hostOf(u)
		if !ok {
			return Unknown, "expected a URL whose host is an ASCII name or a plainly written address"
		}
		h.port = cmp.Or(h.port, defaultPorts[u.Scheme])
		return truth(slices.ContainsFunc(hosts, func(listed host) bool {
			return (listed.port == 0 || listed.port == h.port) &&
				(listed.name == h.name || listed.name[0] == '.' && strings.HasSuffix(h.name, listed.name))
		})), ""
	}), nil
}

var defaultPorts = map[string]uint64{"http": 80, "https": 443}

func parseEntry(entry string) (host, bool) {
	name, subdomains := strings.CutPrefix(entry, "*.")
	u, err := url.Parse("http://" + name)
	if err != nil || u.Host != name {
		return host{}, false
	}
	h, ok := hostOf(u)
	if subdomains {
		ok = ok && !numeric.MatchString(h.name) && !strings.Contains(h.name, ":")
		h.name = "." + h.name
	}
	return h, ok
}

var (
	origin = regexp.MustCompile(`^[A-Za-z]+://[^/?#]*`)
	domain = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

	// Clients take a name that ends in a number for an address, as 127.1 or 0x7f000001.
	numeric = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// hostOf refuses a host that HTTP clients would resolve in different ways.
func hostOf(u *url.URL) (h host, ok bool) {
	if port := u.Port(); port != "" {
		var err error
		if h.port, err = strconv.ParseUint(port, 10, 16); err != nil || h.port == 0 {
			return host{}, false
		}
	}
	name := strings.TrimSuffix(u.Hostname(), ".")
	if addr, err := netip.ParseAddr(name); err == nil {
		h.name = addr.Unmap().String()
		return h, addr.Zone() == "" && addr.Is6() == strings.HasPrefix(u.Host, "[")
	}
	h.name = strings.ToLower(name)
	return h, domain.MatchString(name) && !numeric.MatchString(name)
}
