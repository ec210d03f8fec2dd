// Package cherry is as much of Cherry Servers' API as node pools need.
package cherry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// DefaultURL is the API's.
const DefaultURL = "https://api.cherryservers.com/v1/"

// ID is a server's.
type ID int64

// Server leaves out the passwords that the API sends with one.
type Server struct {
	ID       ID     `json:"id"`
	Hostname string `json:"hostname"`
	State    string `json:"state"`
	Status   string `json:"status"`
	Tags     Tags   `json:"tags"`
}

// Tags are a server's.
type Tags map[string]string

// UnmarshalJSON reads anything but a map of texts as no tags, so that somebody else's server cannot spoil the list.
func (t *Tags) UnmarshalJSON(content []byte) error {
	_ = json.Unmarshal(content, (*map[string]string)(t)) // It keeps what it could read.
	return nil
}

// Terminating reports whether the server is as good as gone.
func (s Server) Terminating() bool { return strings.HasPrefix(strings.ToLower(s.State), "terminat") }

// Failed reports whether the server will never come up.
func (s Server) Failed() bool { return strings.Contains(strings.ToLower(s.State+" "+s.Status), "fail") }

// Deploying reports whether the server is on its way.
func (s Server) Deploying() bool {
	return strings.EqualFold(s.State, "pending") || strings.EqualFold(s.State, "provisioning")
}

// Plan is a kind of server.
type Plan struct {
	Slug  string `json:"slug"`
	Type  string `json:"type"`
	Specs struct {
		CPUs struct {
			Cores int64 `json:"cores"`
		} `json:"cpus"`
		Memory struct {
			Total float64 `json:"total"`
			Unit  string  `json:"unit"`
		} `json:"memory"`
		Storage []struct {
			Size float64 `json:"size"`
			Unit string  `json:"unit"`
		} `json:"storage"`
	} `json:"specs"`
	Regions   []Stock `json:"available_regions"`
	Softwares []struct {
		Image struct {
			Slug string `json:"slug"`
		} `json:"image"`
	} `json:"softwares"`
}

// Stock is how many servers of a plan a region has; nil where the API does not say.
type Stock struct {
	Region   string `json:"slug"`
	OnDemand *int   `json:"stock_qty"`
	Spot     *int   `json:"spot_qty"`
}

// Order asks for one server.
type Order struct {
	Project     int    `json:"project_id"`
	Plan        string `json:"plan"`
	Region      string `json:"region"`
	Image       string `json:"image,omitempty"`
	Hostname    string `json:"hostname"`
	SSHKeys     []int  `json:"ssh_keys,omitempty"`
	UserData    []byte `json:"user_data,omitempty"`
	Tags        Tags   `json:"tags"`
	Spot        bool   `json:"spot_market,omitempty"`
	PartitionGB int    `json:"os_partition_size,omitempty"`
}

// Plan returns the plan of a slug or a number.
func (c *Client) Plan(ctx context.Context, slug string) (plan Plan, err error) {
	_, err = c.call(ctx, request{method: http.MethodGet, path: "plans/" + url.PathEscape(slug)}, &plan)
	return plan, err
}

// Server returns one, or an error for which IsNotFound.
func (c *Client) Server(ctx context.Context, id ID) (server Server, err error) {
	_, err = c.call(ctx, request{method: http.MethodGet, path: fmt.Sprint("servers/", id)}, &server)
	if err == nil && server.ID != id {
		err = fmt.Errorf("asked for the server %d, and got %d", id, server.ID)
	}
	return server, err
}

// Servers returns a project's. One may be missed if another is deleted between two pages.
func (c *Client) Servers(ctx context.Context, project int) (map[ID]Server, error) {
	const pageSize = 100
	all := map[ID]Server{}
	for offset := 0; ; {
		var page []Server
		header, err := c.call(ctx, request{method: http.MethodGet, path: fmt.Sprintf("projects/%d/servers?limit=%d&offset=%d", project, pageSize, offset)}, &page)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, server := range page {
			all[server.ID] = server
		}
		// The API may give fewer than were asked for, so a short page is not the last.
		offset += len(page)
		switch total, err := strconv.Atoi(header.Get("X-Total-Count")); {
		case err == nil && offset >= total, err != nil && len(all) == before:
			return all, nil
		case len(all) == before:
			return nil, fmt.Errorf("the list of servers ends after %d of %d", len(all), total)
		}
	}
}

// ErrUnsure is in the error of an order that may have been accepted all the same.
var ErrUnsure = errors.New("the server may have been ordered all the same")

// Create orders a server. It sends one request, whatever the reply.
func (c *Client) Create(ctx context.Context, order Order) (server Server, err error) {
	_, err = c.call(ctx, request{method: http.MethodPost, path: fmt.Sprintf("projects/%d/servers", order.Project), order: &order}, &server)
	if err == nil && server.ID == 0 {
		err = fmt.Errorf("the reply to an order names no server; %w", ErrUnsure)
	}
	return server, err
}

// Delete ends a server. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, id ID) error {
	if _, err := c.call(ctx, request{method: http.MethodDelete, path: fmt.Sprint("servers/", id)}, nil); !IsNotFound(err) {
		return err
	}
	return nil
}
