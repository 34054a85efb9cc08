package galehttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// script plays the host, which only a real topology has: the conformance suite covers that.
type script struct {
	head     []any
	bodies   []string
	broken   error
	requests [][]any
	unread   string
}

func (s *script) Send(request []byte) []byte {
	reader := pack.Reader(request)
	if message := reader.List(); message[0] == int64(abi.StartRequest) {
		s.requests = append(s.requests, message[1].([]any))
		started, _, _ := pack.AppendRow(nil, []any{abi.RequestStarted, len(s.requests)})
		return started
	}
	if len(s.bodies) > 0 {
		s.unread, s.bodies = s.bodies[0], s.bodies[1:]
	}
	head, _, _ := pack.AppendRow(nil, []any{abi.RequestEnded, len(s.requests), s.head})
	return head
}

func (s *script) Receive(into []byte) (int, error) {
	if s.unread == "" {
		return 0, s.broken
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

type overLine struct{ *line }

func (o overLine) RoundTrip(request *http.Request) (*http.Response, error) {
	return o.roundTrip(request)
}

func clientOf(s *script) *http.Client {
	if s.head == nil {
		s.head = []any{abi.Response, 201, "http://b.test/moved", [][]string{{"x-a", "1"}, {"x-a", "2"}}}
	}
	return &http.Client{Transport: overLine{&line{network: s}}}
}

func get(t *testing.T, client *http.Client) *http.Response {
	t.Helper()
	response, err := client.Get("http://a.test/")
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestARequestAndItsResponseCrossWhole(t *testing.T) {
	host := &script{bodies: []string{"made"}}
	response, err := clientOf(host).Post("http://a.test/x?y", "text/plain", strings.NewReader("hi"))
	if err != nil {
		t.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	found := []any{host.requests[0], response.Status, response.Header["X-A"], response.Request.URL.Host, string(body), err}
	expected := []any{
		[]any{"POST", "http://a.test/x?y", []any{[]any{"Content-Type", "text/plain"}}, []byte("hi"), nil},
		"201 Created", []string{"1", "2"}, "b.test", "made", nil,
	}
	if !reflect.DeepEqual(found, expected) {
		t.Errorf("%#v", found)
	}
}

func TestADeadlineGoesWithTheRequestAndOneThatHasPassedStopsIt(t *testing.T) {
	host := &script{}
	client := clientOf(host)
	client.Timeout = time.Hour
	get(t, client).Body.Close()
	if micros := host.requests[0][4].(int64); micros <= 0 || micros > time.Hour.Microseconds()+1 {
		t.Errorf("an hour was sent as %d µs", micros)
	}

	ctx, cancel := context.WithDeadline(t.Context(), time.Unix(0, 0))
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, "GET", "http://a.test/", nil)
	_, err := clientOf(host).Do(request)
	if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, ErrUnanswered) || len(host.requests) != 1 {
		t.Errorf("%v, after %d requests", err, len(host.requests))
	}
}

func TestAnErrorSaysWhetherALaterTryMayWork(t *testing.T) {
	for code, mark := range map[int]error{abi.Refused: ErrRefused, abi.Unanswered: ErrUnanswered} {
		_, err := clientOf(&script{head: []any{code, "because"}}).Get("http://a.test/")
		if !errors.Is(err, mark) || !strings.HasSuffix(err.Error(), ": because") {
			t.Errorf("head %d gave %v", code, err)
		}
	}
	_, err := io.ReadAll(get(t, clientOf(&script{broken: errors.New("it broke off")})).Body)
	if !errors.Is(err, ErrUnanswered) {
		t.Errorf("a broken body gave %v", err)
	}
	_, err = clientOf(&script{}).Post("http://a.test/", "", strings.NewReader(strings.Repeat("x", maxRequestBytes+1)))
	if !errors.Is(err, ErrRefused) {
		t.Errorf("a body that is too large gave %v", err)
	}
}

func TestAResponseStaysReadableAfterALaterRequestUpToALimit(t *testing.T) {
	client := clientOf(&script{bodies: []string{"first", strings.Repeat("x", 2*maxParkedBytes), "third"}})
	first, large, third := get(t, client), get(t, client), get(t, client)
	for expected, response := range map[string]*http.Response{"first": first, "third": third} {
		if body, err := io.ReadAll(response.Body); string(body) != expected || err != nil {
			t.Errorf("%q and %v, not %q", body, err, expected)
		}
	}
	if _, err := io.Copy(io.Discard, large.Body); err != errOvertaken {
		t.Errorf("a body that was cut off ended in %v", err)
	}
}

func TestNativeRequestsReachATestsOwnServer(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	response, err := Client.Get(server.URL)
	if err != nil || response.StatusCode != http.StatusNotFound {
		t.Fatal(response, err)
	}
	response.Body.Close()
}
