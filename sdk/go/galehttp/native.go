//go:build !wasip1

package galehttp

import "net/http"

func roundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, &failure{err, ErrUnanswered}
	}
	return response, nil
}
