package vm

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"
)

const hostnamePath = "/etc/hostname"

// object is JSON whose members pass through unread, so that fields of any
// Ignition version survive.
type object map[string]json.RawMessage

type ignitionFile struct {
	// Filesystem belongs to Ignition 2 alone.
	Filesystem string `json:"filesystem,omitempty"`
	Path       string `json:"path"`
	Mode       int    `json:"mode"`
	Overwrite  bool   `json:"overwrite,omitempty"`
	Contents   struct {
		Source string `json:"source"`
	} `json:"contents"`
}

// customize returns the user data and metadata for one VM. Its errors quote none of the data.
func customize(data []byte, hostname string, windows bool) (userData, metaData []byte, err error) {
	text := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	switch {
	case windows:
		return data, nil, nil
	case bytes.HasPrefix(text, []byte("{")):
		var config object
		if json.Unmarshal(text, &config) != nil {
			return nil, nil, errors.New("it starts as JSON and is not valid JSON")
		}
		if config["ignition"] != nil {
			userData, err = withHostname(config, hostname)
			return userData, nil, err
		}
	case bytes.HasPrefix(text, []byte("#")):
		// cloud-init takes the hostname, and the ID by which it knows a first boot, from the metadata.
		metaData, err = json.Marshal(struct {
			Hostname string `json:"hostname"`
			UUID     string `json:"uuid"`
		}{hostname, uuid.NewString()})
		return withoutJinja(data, hostname), metaData, err
	}
	return data, nil, nil
}

// withHostname makes the Node take the Machine's name even where DHCP gives it none.
func withHostname(config object, hostname string) ([]byte, error) {
	var header struct {
		Version string `json:"version"`
	}
	var storage object
	var files []json.RawMessage
	if json.Unmarshal(config["ignition"], &header) != nil ||
		config["storage"] != nil && json.Unmarshal(config["storage"], &storage) != nil ||
		storage["files"] != nil && json.Unmarshal(storage["files"], &files) != nil {
		return nil, errors.New("it is not a valid Ignition config: check ignition and storage.files")
	}

	file := ignitionFile{Path: hostnamePath, Mode: 0o644, Overwrite: true}
	if strings.HasPrefix(header.Version, "2.") {
		file.Filesystem, file.Overwrite = "root", false
	}
	file.Contents.Source = "data:text/plain;charset=utf-8;base64," + base64.StdEncoding.EncodeToString([]byte(hostname))
	added, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	// Ignition refuses a config that lists a path twice.
	files = slices.DeleteFunc(files, func(raw json.RawMessage) bool {
		var f struct {
			Path string `json:"path"`
		}
		return json.Unmarshal(raw, &f) == nil && f.Path == hostnamePath
	})
	if storage == nil {
		storage = object{}
	}
	if storage["files"], err = json.Marshal(append(files, added)); err != nil {
		return nil, err
	}
	if config["storage"], err = json.Marshal(storage); err != nil {
		return nil, err
	}
	return json.Marshal(config)
}

// withoutJinja renders the template that kubeadm's bootstrap provider writes, if
// the hostname is all that it uses. AOS 7.3 refuses cloud-init data that does
// not start with #cloud-config.
func withoutJinja(data []byte, hostname string) []byte {
	body, isTemplate := bytes.CutPrefix(data, []byte("## template: jinja\n"))
	body = bytes.ReplaceAll(body, []byte("{{ ds.meta_data.hostname }}"), []byte(hostname))
	if !isTemplate || bytes.Contains(body, []byte("{{")) || bytes.Contains(body, []byte("{%")) || bytes.Contains(body, []byte("{#")) {
		return data
	}
	return body
}
