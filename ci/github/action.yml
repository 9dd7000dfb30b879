name: tensorsan
description: Runs a tensorsan command, shows its summary, and keeps its results.
inputs:
  requirement:
    description: What pip installs, such as a wheel or a git address. Empty if it is installed already.
    default: ""
  command:
    description: gate, soak or report.
    default: gate
  arguments:
    description: More options, separated by blanks.
    default: ""
  out:
    description: The output folder, which also names the artifact.
    default: tensorsan-out
runs:
  using: composite
  steps:
    - if: inputs.requirement != ''
      shell: bash
      env:
        REQUIREMENT: ${{ inputs.requirement }}
      run: python -m pip install "$REQUIREMENT"
    - shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        read -ra arguments <<<"$ARGUMENTS"
        tensorsan "$COMMAND" "${arguments[@]}" --out "$OUT"
    - if: always()
      shell: bash
      env:
        OUT: ${{ inputs.out }}
      run: |
        if [[ -f $OUT/summary.md ]]; then cat "$OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.out }}
        path: |
          ${{ inputs.out }}
          !${{ inputs.out }}/corpus
