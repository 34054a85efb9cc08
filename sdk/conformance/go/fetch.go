package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"gale/galehttp"
)

// fetch gives the status, one header, and the length and the sum of the body's bytes.
func fetch(method, url string, body []byte, timeout time.Duration) string {
	ctx := context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	summary, err := exchange(ctx, method, url, body)
	switch {
	case err == nil:
		return summary
	case errors.Is(err, galehttp.ErrRefused):
		return fmt.Sprint("refused: ", err)
	case errors.Is(err, galehttp.ErrUnanswered) && errors.Is(err, context.DeadlineExceeded) == (timeout > 0):
		return fmt.Sprint("unanswered: ", err)
	}
	return fmt.Sprint("an error of the wrong sort: ", err)
}

// gather gives a sign for each of many requests, which it has under way together.
func gather(url string) string {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(10*time.Millisecond, cancel)
	exchange(ctx, "GET", strings.Replace(url, "/meet/", "/after/", 1), nil)

	urls := append([]string{"http://refused.test/"}, slices.Repeat([]string{url}, 40)...)
	signs := bytes.Repeat([]byte("-"), len(urls))
	var group sync.WaitGroup
	for i, url := range urls {
		group.Add(1)
		go func() {
			defer group.Done()
			if _, err := exchange(context.Background(), "GET", url, nil); err == nil {
				signs[i] = '+'
			}
		}()
	}
	group.Wait()
	return string(signs)
}

func exchange(ctx context.Context, method, url string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("X-Question", "why")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	sum := 0
	for _, b := range content {
		sum += int(b)
	}
	answer := cmp.Or(response.Header.Get("X-Answer"), "none")
	return fmt.Sprintf("%d %s %d %d", response.StatusCode, answer, len(content), sum), err
}
