// Package storetest holds what the tests of the stores share: real servers,
// ways to make them fail, and checks against the plain arithmetic.
package storetest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// RedisVariables name the servers that speak the Redis protocol.
var RedisVariables = []string{"TOOLGATE_TEST_REDIS", "TOOLGATE_TEST_VALKEY", "TOOLGATE_TEST_REDIS_CLUSTER"}

// Address returns the value of a variable that .ci/services exports, and skips the test if it is unset.
func Address(t testing.TB, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	if address == "" {
		t.Skipf("%s is not set: source .ci/services to start the server", variable)
	}
	return address
}

// Redis returns a client of the server, or the cluster, that one of RedisVariables names.
func Redis(t testing.TB, variable string) redis.UniversalClient {
	t.Helper()
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: strings.Split(Address(t, variable), ",")})
	t.Cleanup(func() { client.Close() })
	return client
}

// Await calls try until it succeeds, and ends the test if a minute is not enough.
func Await(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A Server is a Redis that belongs to one test. It has every write on disk before it answers.
type Server struct {
	Addr string
	t    testing.TB
	dir  string
	cmd  *exec.Cmd
}

// StartRedis starts redis-server on a free loopback port, and skips the test if it is not on the PATH.
func StartRedis(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Skip("redis-server is not on the PATH")
	}
	l := listen(t)
	l.Close()
	s := &Server{Addr: l.Addr().String(), t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	s.Start()
	return s
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	return l
}

// Start starts a server that was killed, with its data, and waits until it answers.
func (s *Server) Start() {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.Addr)
	cmd := exec.Command("redis-server", "--bind", host, "--port", port, "--dir", s.dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "always")
	Must(s.t, cmd.Start())
	s.cmd = cmd
	Await(s.t, func() error {
		client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
		defer client.Close()
		info, err := client.Info(context.Background()).Result()
		if !strings.Contains(info, fmt.Sprintf("process_id:%d\r", cmd.Process.Pid)) || !strings.Contains(info, "\nloading:0") {
			return fmt.Errorf("redis-server is not ready at %s: %w", s.Addr, err)
		}
		return nil
	})
}

// Kill ends the server without warning.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Stall makes the server put off every write, and every script, until resume is called.
func (s *Server) Stall() (resume func()) {
	client := s.Client()
	Must(s.t, client.Do(context.Background(), "CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE").Err())
	return func() { Must(s.t, client.ClientUnpause(context.Background()).Err()) }
}

// Client returns a client of the server with the default options.
func (s *Server) Client() *redis.Client {
	return Client(s.t, &redis.Options{Addr: s.Addr})
}

// Client returns a client that is closed when the test ends.
func Client(t testing.TB, opts *redis.Options) *redis.Client {
	client := redis.NewClient(opts)
	t.Cleanup(func() { client.Close() })
	return client
}
