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

var errNotIgnition = errors.New("it is not a valid Ignition config: check ignition and storage.files")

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
		Config  struct {
			Replace object `json:"replace"`
		} `json:"config"`
	}
	if json.Unmarshal(config["ignition"], &header) != nil {
		return nil, errNotIgnition
	}
	version2 := strings.HasPrefix(header.Version, "2.")
	if source := header.Config.Replace["source"]; source != nil && string(source) != "null" {
		var err error
		if config, err = mergingInstead(config, header.Config.Replace, version2); err != nil {
			return nil, err
		}
	}
	var storage object
	var files []json.RawMessage
	if config["storage"] != nil && json.Unmarshal(config["storage"], &storage) != nil ||
		storage["files"] != nil && json.Unmarshal(storage["files"], &files) != nil {
		return nil, errNotIgnition
	}

	file := ignitionFile{Path: hostnamePath, Mode: 0o644, Overwrite: true}
	if version2 {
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

// mergingInstead returns an empty config that merges what the given one is replaced by.
// Ignition drops all of a replaced config, and would drop the hostname with it. Only the
// settings for fetching are kept, such as certificate authorities and the proxy.
func mergingInstead(config, replacement object, version2 bool) (object, error) {
	var settings object
	err := json.Unmarshal(config["ignition"], &settings)
	if err != nil {
		return nil, errNotIgnition
	}
	key := "merge"
	if version2 {
		key = "append"
	}
	if settings["config"], err = json.Marshal(map[string][]object{key: {replacement}}); err != nil {
		return nil, err
	}
	header, err := json.Marshal(settings)
	return object{"ignition": header}, err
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
