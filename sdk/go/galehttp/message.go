package galehttp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"gale/internal/abi"
	"gale/internal/pack"
)

// A request crosses to the host in one piece.
const maxRequestBytes = 32 << 20

// contentOf reads and closes the request's body. It gives nil or a []byte.
func contentOf(request *http.Request) (any, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer request.Body.Close()
	content, err := io.ReadAll(io.LimitReader(request.Body, maxRequestBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the request's body: %w", err)
	}
	if len(content) > maxRequestBytes {
		return nil, fmt.Errorf("the request's body is larger than %d MiB", maxRequestBytes>>20)
	}
	return content, nil
}

func encodeRequest(request *http.Request, content any) ([]byte, error) {
	if request.URL == nil {
		return nil, errors.New("the request has no URL")
	}
	if request.Host != "" && request.Host != request.URL.Host {
		return nil, errors.New("the request's Host is not that of its URL")
	}
	var headers []any
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		// As in net/http, these come from the URL and the body.
		if name == "Host" || name == "Content-Length" || name == "Transfer-Encoding" {
			continue
		}
		for _, value := range request.Header[name] {
			headers = append(headers, []any{name, value})
		}
	}
	var micros any
	if deadline, ok := request.Context().Deadline(); ok {
		// Rounded up, so that the deadline has passed when the host gives up.
		micros = max(time.Until(deadline).Microseconds(), 0) + 1
	}
	method := cmp.Or(request.Method, http.MethodGet)
	message, _, err := pack.AppendRow(nil, []any{abi.StartRequest, []any{method, request.URL.String(), headers, content, micros}})
	if err != nil {
		return nil, errors.New("the request's method, URL or headers are not UTF-8")
	}
	return message, nil
}

// decodeHead gives a response that lacks only its body.
func decodeHead(head pack.Reader, request *http.Request) (*http.Response, error) {
	head.Len()
	switch head.Int() {
	case abi.Response:
	case abi.Refused:
		return nil, &failure{errors.New(head.Text()), ErrRefused}
	default:
		return nil, unanswered(request.Context(), errors.New(head.Text()))
	}
	status := int(head.Int())
	response := &http.Response{
		Status:        strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status)),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        http.Header{},
		ContentLength: -1,
		Request:       request,
	}
	if last, err := url.Parse(head.Text()); err == nil && *last != *request.URL {
		response.Request = request.WithContext(request.Context())
		response.Request.URL, response.Request.Host = last, last.Host
	}
	for range head.Len() {
		header := head.Skip()
		header.Len()
		name := header.Text()
		response.Header.Add(name, header.Text())
	}
	if length, err := strconv.ParseUint(response.Header.Get("Content-Length"), 10, 63); err == nil {
		response.ContentLength = int64(length)
	}
	return response, nil
}
