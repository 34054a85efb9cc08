package galehttp

import (
	"net/http"

	"gale/internal/host"
)

var outside = line{network: host.Network{}}

func init() {
	// Its own transport has no network here.
	http.DefaultClient.Transport = Transport{}
}

func roundTrip(request *http.Request) (*http.Response, error) {
	return outside.roundTrip(request)
}
